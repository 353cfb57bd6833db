from persona_site.cli import main

main()
