/** The least that the API server takes as the spec of a pool and of a class. */
const COMMON = { format: 1, owner: "test", version: "1.34.1", sealed: "" };

export const storedPool = (more = {}) => ({ ...COMMON, revision: "r1", settings: { nodeLocations: ["a"] }, ...more });

export const storedClass = (more = {}) => ({ ...COMMON, settings: {}, ...more });
