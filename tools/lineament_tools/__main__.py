"""Run the `lineament` command as `python -m lineament_tools`."""

from lineament_tools.cli import main

main()
