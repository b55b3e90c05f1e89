import sys

from hf_sslre.cli.main import main

sys.exit(main())
