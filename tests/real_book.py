"""Lending Club's finished loans of 2007 to 2011, as an export would have shown them earlier."""

import numpy as np
import pandas as pd

LAG_MONTHS = 4  # from the last payment to the charge-off
AT_APPLICATION = [
    *("funded_amnt", "term", "int_rate", "sub_grade", "emp_length", "home_ownership", "annual_inc"),
    *("verification_status", "purpose", "dti", "delinq_2yrs", "inq_last_6mths", "open_acc"),
    *("mths_since_last_delinq", "pub_rec", "revol_bal", "revol_util", "total_acc", "issue_d"),
]
REAL_SPEC = {
    "target": "loan_status",
    "bad": "Charged Off",
    "running": "Current",
    "date": "issue_d",
    "end": "last_pymnt_d",
    "default_lag_months": LAG_MONTHS,
    "loan": {"term": "term"},
}
REAL_MONEY_SPEC = REAL_SPEC | {
    "loan": {"term": "term", "amount": "funded_amnt", "rate": "int_rate", "loss": "net_loss"}
}
PAID = ["total_rec_prncp", "total_rec_int", "recoveries", "collection_recovery_fee"]


def cut_book(path, month, money=False):
    """Return the export of that month, and each row's truth: `bad`, `life` and `age` in months.

    The truth has `loss` and `interest` too. With `money`, the export has the final losses.
    """
    loans = pd.read_csv(path, usecols=[*AT_APPLICATION, *PAID, "loan_status", "last_pymnt_d"])
    loans = loans[loans.issue_d.str[:7] <= month].reset_index(drop=True)
    granted = loans.issue_d.to_numpy(str).astype("datetime64[M]")
    paid_until = loans.last_pymnt_d.fillna(loans.issue_d).to_numpy(str).astype("datetime64[M]")
    bad = loans.loan_status.str.endswith("Charged Off").to_numpy()
    life = (paid_until - granted).astype(int) + LAG_MONTHS * bad
    age = (np.datetime64(month) - granted).astype(int)
    principal, interest, recovered, fees = (loans.pop(name) for name in PAID)
    loss = bad * (loans.funded_amnt - principal - recovered + fees)
    export = loans.assign(
        loan_status=np.select([life > age, bad], ["Current", "Charged Off"], "Fully Paid"),
        last_pymnt_d=loans.last_pymnt_d.where(life <= age),
    )
    if money:
        export["net_loss"] = loss.where(bad & (life <= age))
    truth = {"bad": bad, "life": life, "age": age, "loss": loss, "interest": interest}
    return export, pd.DataFrame(truth)
