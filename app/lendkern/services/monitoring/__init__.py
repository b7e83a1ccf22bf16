"""After go-live: drift, outcomes, performance, and candidates beside the champion."""
