#!/bin/sh
# Stands in for gpg. The sandbox signs a commit outside, where the key is.
case " $* " in
*" -bsau "*) ;;
*) exec gpg "$@" ;;
esac
reply=$(curl --disable --silent --show-error --data-binary @- http://SIGNING_HOST/commit)
case $reply in
-----BEGIN*)
    printf '%s\n' "$reply"
    printf '\n[GNUPG:] SIG_CREATED \n' >&2
    ;;
*)
    printf '%s\n' "$reply" >&2
    exit 1
    ;;
esac
