from azr_sandbox.service.cli import main

raise SystemExit(main())
