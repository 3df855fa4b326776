"""The library of models: teaching into its file, and loading that file into a station."""
