"""Rewrite the stored profiles of the held-out programs and the seeds, so no run studies them."""

from azr.config.schema import SelfPlayConfig
from azr.data.bundled import bundled
from azr.data.files import write_json, write_lines
from azr.domains.python.behaviour import signature_in
from azr.domains.python.held_out import BEHAVIOURS_FILE, reserved_tasks
from azr.tasks.kind import RESERVED_SETS
from azr.tasks.profile import BEHAVIOUR_FORMAT
from azr.tasks.registry import make_kinds
from azr.tasks.seeds import read_sound_seeds, seed_files
from azr_sandbox import Sandbox

if __name__ == "__main__":
    config = SelfPlayConfig(["code_i", "code_o", "code_e", "code_f"])
    kinds = {kind.name: kind for kind in make_kinds(config)}
    with Sandbox() as sandbox:
        behaviours = {
            signature_in(kinds[kind].profile(task, sandbox).behaviour)
            for name in RESERVED_SETS
            for kind, tasks in reserved_tasks(name).items()
            for task in tasks
        }
        assert all(behaviours)
        stored = {"format": BEHAVIOUR_FORMAT, "behaviours": " ".join(sorted(behaviours))}
        write_json(bundled(BEHAVIOURS_FILE), stored)
        for file in seed_files([str(bundled("seeds/generator")), str(bundled("seeds/smoke"))]):
            tasks = [
                (kinds[name], task)
                for seed in read_sound_seeds(file)
                for name, task in seed.meant.items()
            ]
            rows = [
                kind.row_of(task) | {"behaviour": kind.profile(task, sandbox).to_text(task)}
                for kind, task in tasks
            ]
            write_lines(file, rows)
