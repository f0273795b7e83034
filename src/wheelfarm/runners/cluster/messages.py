"""What travels between a coordinator and a worker."""

from wheelfarm.matrix.target import Target
from wheelfarm.recipe.model import SourceKind
from wheelfarm.recipe.snapshot import RecipeSnapshot
from wheelfarm.records import Product, SourcePart
from wheelfarm.support.documents import Stored
from wheelfarm.toolchain.provision import ToolchainLock

# Files go beside a message, by name, rather than inside its JSON.
Files = dict[str, bytes]

SOURCE, BUNDLE, RESULTS, LOG = "source.tar", "bundle.pyz", "results.json", "log"


class Candidate(Stored):
    """An origin, and the build key that the coordinator expects from it."""

    kind: SourceKind
    parts: list[SourcePart]
    build_key: str


class Job(Stored):
    target: Target
    lock: ToolchainLock


class BuildJob(Job):
    recipe: RecipeSnapshot
    candidates: list[Candidate]
    shortcuts: bool
    in_container: bool
    # Those of a folder source, since archives may hold none.
    links: dict[str, str]


class Failure(Stored):
    stage: str
    cause: str
    hint: str


class Reply(Stored):
    worker: str = ""
    product: Product | None = None
    failure: Failure | None = None
