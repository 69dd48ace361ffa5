"""Calling language models and users' functions: prompts, parsing, providers, retries, rate limits and budgets."""
