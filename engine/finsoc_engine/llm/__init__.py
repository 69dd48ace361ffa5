"""Asking language models and users' functions: prompts, replies, keys, faults and money."""
