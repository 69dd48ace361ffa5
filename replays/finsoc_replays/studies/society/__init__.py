"""The society study: how many harmful agents collapse a society, beside the published results."""
