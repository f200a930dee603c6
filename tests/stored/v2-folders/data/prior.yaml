rule: prob_vote
prior_removal: 1
views: 1
