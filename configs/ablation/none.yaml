# @package _global_
# No ablation: the method stays as the recipe defines it.
{}
