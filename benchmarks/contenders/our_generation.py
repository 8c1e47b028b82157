from benchmarks.job import Job, Rows, Work, measure
from promptcblue.generation.decoding import Request, decode
from promptcblue.modeling.steering import Steering
from promptcblue.modeling.tuned import Speaker
from promptcblue.settings import GenerateSettings


def prepare(job: Job) -> Work:
    model = Speaker(job.load_model().eval(), Steering())

    def generate(rows: Rows) -> None:
        requests = [Request(index, prompt, len(answer)) for index, (prompt, answer) in enumerate(rows)]
        list(decode(model, requests, stops=(), batch_rows=GenerateSettings().batch_rows))

    return generate


if __name__ == "__main__":
    measure(prepare)
