"""The risk that does not diversify: how much of what agents get wrong, they get wrong together."""
