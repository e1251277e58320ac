from rnbench.cli import main

main(prog_name="rnbench")
