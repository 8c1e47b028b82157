"""transformers' continuous batching, through the manager that `generate_batch` uses, for a limit on each row."""

from typing import Any

from transformers import ContinuousBatchingConfig

from benchmarks.job import Job, Rows, Work, measure


def prepare(job: Job) -> Work:
    model = job.load_model().eval()

    def generate(rows: Rows) -> Any:
        config = ContinuousBatchingConfig(**job.options["batching"])
        with model.continuous_batching_context_manager(job.greedy(), continuous_batching_config=config) as manager:
            names = [manager.add_request(prompt, max_new_tokens=len(answer)) for prompt, answer in rows]
            results = [manager.get_result(timeout=3600) for _ in rows]
        answers = {result.request_id: result.generated_tokens for result in results}
        return [([token for token in answers[name] if token not in job.stops], False) for name in names]

    return generate


if __name__ == "__main__":
    measure(prepare)
