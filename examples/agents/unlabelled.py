"""Lists the open issues of a repository that have no label. It knows nothing of the sandbox."""

import os
import sys

from github import Auth, Github

github = Github(auth=Auth.Token(os.environ["GITHUB_TOKEN"]))
for issue in github.get_repo(sys.argv[1]).get_issues(state="open"):
    if not issue.labels:
        print(f"#{issue.number} {issue.title!r}")
