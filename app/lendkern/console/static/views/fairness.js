// Approval rates by group.

export const fairnessView = async () => null;
