"""Update rules and selection schemes."""
