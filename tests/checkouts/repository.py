import subprocess

IDENTITY = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]


def git(directory, *arguments, **options):
    command = ["git", *IDENTITY, *map(str, arguments)]
    return subprocess.check_output(command, cwd=directory, **options).decode().strip()


def make_repository(path):
    """Two commits on `main`, the first of them tagged `v1`."""
    (path / "src").mkdir(parents=True)
    git(path, "init", "-q", "-b", "main")
    for version in ("v1", "v2"):
        (path / "src" / "app.txt").write_text(f"{version}\n")
        (path / ".gitignore").write_text("ignored\n")
        git(path, "add", "-A")
        git(path, "commit", "-qm", version)
        git(path, "tag", version)
    return path
