from mlx_speech.cli import main

raise SystemExit(main())
