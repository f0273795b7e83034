"""upstream/ holds the source's unmodified Python. Tests import it as a vendored copy."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "upstream"))  # for its `import dnnlib`
