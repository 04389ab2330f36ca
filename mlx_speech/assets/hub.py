"""Files from the Hugging Face hub: from the cache where possible, and one at a time."""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import constants

from mlx_speech.core.errors import ModelError

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 5


def check_reachable(repo: str, name: str = "config.json") -> None:
    """For a model that is optional: fail at once where a download would retry for a minute."""
    repository = Repository(repo)
    try:
        if not repository.cached(name):
            repository._ask_once(name)
    except Exception as error:  # The hub's HTTP client has errors of its own.
        raise ModelError(repository._explain(name, error)) from error


class Repository:
    """A cached model loads with no network. Files that a broken download left out are fetched."""

    def __init__(self, repo: str) -> None:
        self._repo = repo
        self._revision: str | None = None
        self._found: set[str] = set()
        self._answers = False
        self._silence: Exception | None = None
        """Why the hub could not be reached, once that is known."""

    def cached(self, name: str) -> Path | None:
        path = self._in_cache("snapshots", name)
        return self._pin(str(path), name) if path else None

    def _in_cache(self, part: str, name: str) -> Path | None:
        """By the cache's documented layout. The hub's own look-up imports an HTTP client."""
        folder = Path(constants.HF_HUB_CACHE, f"models--{self._repo.replace('/', '--')}")
        with contextlib.suppress(OSError):
            path = folder / part / (self._revision or (folder / "refs/main").read_text()) / name
            return path if path.is_file() else None
        return None

    def fetch(self, names: Sequence[str], *, required: bool) -> Path | None:
        """The first of `names` that exists. Offline, a file not `required` counts as absent."""
        if path := next(filter(None, map(self.cached, names)), None):
            return path
        untried = [name for name in names if not self._in_cache(".no_exist", name)]
        try:
            revision = self._revision
            path = self._download(untried, revision)
            if path or not required or (revision is None and untried == list(names)):
                return path
            # The cache may be of a revision that lacked the file, or that the hub has dropped.
            earlier = sorted(self._found)
            if path := self._download(names, None):
                for name in earlier:  # So that the next load finds them all, offline too.
                    self._download([name], self._revision)
            return path
        except Exception as error:  # The hub's HTTP client has errors of its own.
            if required:
                raise ModelError(self._explain(names[0], error)) from error
            logger.debug("Going on without %s of %s: %s", names[0], self._repo, error)
            return None

    def _download(self, names: Sequence[str], revision: str | None) -> Path | None:
        from huggingface_hub import errors, hf_hub_download

        for name in names:
            self._check_network(name)
            with contextlib.suppress(errors.RemoteEntryNotFoundError, errors.RevisionNotFoundError):
                return self._pin(hf_hub_download(self._repo, name, revision=revision), name)
        return None

    def _check_network(self, name: str) -> None:
        """A download would retry a dead network for most of a minute, and again for each file."""
        if not (self._answers or self._silence):
            try:
                self._ask_once(name)
            except Exception as error:
                self._silence = None if _response(error) is not None else error
        if self._silence:
            raise self._silence
        self._answers = True

    def _ask_once(self, name: str) -> None:
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        get_hf_file_metadata(hf_hub_url(self._repo, name), timeout=_PATIENCE_SECONDS)

    def _pin(self, path: str, name: str) -> Path:
        """Stay on the first file's revision, which names its folder in the cache."""
        self._revision = Path(path).parents[name.count("/")].name
        self._found.add(name)
        return Path(path)

    def _explain(self, name: str, error: Exception) -> str:
        from huggingface_hub import errors

        page = f"https://huggingface.co/{self._repo}"
        if isinstance(error, errors.GatedRepoError):
            return (
                f"{self._repo} is gated. Accept its terms at {page}, then log in with "
                "`hf auth login` or set HF_TOKEN."
            )
        if isinstance(error, errors.RepositoryNotFoundError):
            return (
                f"There is no folder or hub model {self._repo}. Check the name, and for a private "
                "model log in with `hf auth login`."
            )
        if (response := _response(error)) is not None:
            return (
                f"The hub refused {name} of {self._repo} (HTTP {response.status_code}). Check the "
                f"name; if it is gated, accept its terms at {page} and run `hf auth login`."
            )
        if isinstance(error, OSError) and error.filename:
            return f"Cannot store {self._repo}: {error.strerror}. Free space, or move HF_HOME."
        return (
            f"Cannot download {name} of {self._repo}: the hub is unreachable or you are offline. "
            "Connect and try again, or give a local model folder."
        )


def _response(error: Exception) -> Any:
    return getattr(error, "response", None) or getattr(error.__cause__, "response", None)
