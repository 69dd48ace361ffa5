"""The functions of `import finsoc`: one call for what each command does."""
