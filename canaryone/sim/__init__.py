"""The embedded provider: a scripted model served over HTTP."""
