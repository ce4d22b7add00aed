"""Scripts that are sent into the sandbox. They import only the standard library and each other."""
