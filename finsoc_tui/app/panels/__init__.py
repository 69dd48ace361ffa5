"""The panels of an episode. Live and replay share them: each draws one episode at one turn."""
