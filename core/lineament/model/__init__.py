"""The data of a model: its packed points and index entries, the bank of all models, and what users say of a part."""
