from manyhead.cli import main

main()
