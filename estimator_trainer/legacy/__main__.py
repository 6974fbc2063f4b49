"""`python -m estimator_trainer.legacy` is the launcher."""

import sys

from estimator_trainer.legacy.launcher import main

sys.exit(main())
