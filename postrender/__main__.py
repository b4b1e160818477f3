from postrender.cli import run

run()
