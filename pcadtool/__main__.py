from pcadtool.cli import run

run()
