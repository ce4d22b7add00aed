"""Code that runs inside the sandbox, beside a model's program. The trainer only reads its text."""
