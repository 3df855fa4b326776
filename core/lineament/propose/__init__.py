"""The methods that propose a model and a rough pose."""
