// Ends with the runtime's own verdict: an exception that nothing catches, or a call of FailFast.
if (args.Length > 0)
    System.Environment.FailFast("the ledger does not balance");
throw new System.InvalidOperationException("no truck is free");
