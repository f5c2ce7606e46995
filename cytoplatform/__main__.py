from cytoplatform.cli import main

main()
