"""What the commands share: options, tables, progress and stopping."""
