"""Training from Python: first one step at a time, and then the rest with a callback.

python examples/notebook_loop.py
"""

import pandas

import azr

settings = {"experiment": "smoke", "run.dir": "runs/notebook", "run.steps": 4, "eval.limit": 5}

with azr.Trainer(settings) as trainer:
    step = trainer.step()
    best = max(step.episodes, key=lambda episode: episode.reward)
    print(f"Step {step.step} had {len(step.episodes)} episodes. One of the best:")
    print(trainer.decode(best.prompt + best.tokens))


def watch(step: azr.StepResult) -> bool:
    """Returning True would end the run here."""
    print(f"step {step.step}: loss {step.metrics['learner/loss']:.3f}")
    return step.metrics["propose/novelty"] == 0


result = azr.train(settings, callbacks=[watch])  # the same folder, so it goes on from step 1

history, tasks = pandas.DataFrame(result.history), pandas.DataFrame(result.tasks)
print(history.set_index("step")[["learner/loss", "propose/novelty"]])
print(tasks[tasks.step > 0].groupby("kind").solve_rate.mean())
