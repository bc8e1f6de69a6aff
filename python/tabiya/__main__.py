from tabiya._launcher import main

main("tabiya")
