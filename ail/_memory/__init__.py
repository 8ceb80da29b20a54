"""Memory: kept by the agent, by the runtime or in a store, and searched by meaning."""
