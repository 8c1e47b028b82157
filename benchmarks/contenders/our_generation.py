from typing import Any

from benchmarks.job import Job, Rows, Work, measure
from promptcblue.generation.local.choosing import Chooser
from promptcblue.generation.local.decoding import decode
from promptcblue.generation.local.request import Request
from promptcblue.modeling.products import speed_up_frozen_layers
from promptcblue.modeling.steering import Steering
from promptcblue.modeling.tuned import Speaker


def prepare(job: Job) -> Work:
    model = job.load_model().eval()
    speed_up_frozen_layers(model)
    is_real = bool(job.stops)  # A random model repeats itself, which would flatter drafts and the loop stop.

    def generate(rows: Rows) -> Any:
        requests = [Request(index, prompt, len(answer)) for index, (prompt, answer) in enumerate(rows)]
        if rows is job.rows:
            requests = [Request(**fields) for fields in job.options["requests"]]
        chooser, drafts = Chooser(job.stops, stops_loops=is_real), is_real and job.options.get("drafts", True)
        list(decode(Speaker(model, Steering()), requests, chooser, job.options.get("rows"), drafts))
        return [(request.answer, request.ending == "looped") for request in requests]

    return generate


if __name__ == "__main__":
    measure(prepare)
