#!/bin/sh
# A CI step: prove that this runner enforces the policy, then run the given command under it.
#
#     examples/ci-job.sh make test
set -eu

# Written by the job, not taken from the checkout: a pull request must not choose its own policy.
policy='{"sandbox": {"network": {"strictAllowlist": true, "allowedDomains": ["example.com:443"]}}}'

stockade doctor --settings "$policy"
stockade run --settings "$policy" --report "${REFUSALS:-../refusals.jsonl}" -- "$@"
