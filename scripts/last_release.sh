# shellcheck shell=bash
# The last release, which the tests run beside this build and the benchmark races against it.

last_release=8500ded11b54f9a9e81fc05cfbfbd215cdebe7f2

# unpack_last_release FOLDER, from the project's root. It fails if this copy lacks the git history.
unpack_last_release() {
    rm -rf "$1"
    git cat-file -e "$last_release" && git archive --prefix="$1/" "$last_release" | tar --extract
}
