"""Free quotients of CICYs: group actions, exact freeness, smoothness, and the Hodge numbers of X/G."""
