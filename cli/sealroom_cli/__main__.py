from sealroom_cli.main import main

main()
