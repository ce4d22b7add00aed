# @package _global_
# The method as the recipe has it.
{}
