"""Reward functions, as a user would write them."""


def digits(data_source, solution_str, ground_truth, extra_info=None):
    return {"score": sum(map(str.isdigit, solution_str)) / max(1, len(solution_str))}


def broken(data_source, solution_str, ground_truth, extra_info=None):
    return {"raise": lambda: 1 / 0, "nan": lambda: float("nan"), "fine": lambda: 1}[ground_truth]()


def brevity(task, examples):
    return 10 / len(task.program)
