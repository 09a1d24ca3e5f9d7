test:
  demand: demand.yaml
  cases:
    - name: Training has only a budget, Fines only actuals, and both are shown
      expect:
        Variance:
          - {name: Rent, budget: 7200, actual: 7200, left: 0, used: 1}
          - {name: Energy, budget: 1650, actual: 1680.55, left: -30.55}
          - {name: null, budget: 8850, actual: 8880.55, left: -30.55}
          - {name: Training, budget: 1200, actual: 0, left: 1200, used: 0}
          - {name: Travel, budget: 900, actual: 128.90, left: 771.10}
          - {name: null, budget: 2100, actual: 128.90, left: 1971.10}
          - {name: Fines, budget: 0, actual: 150, left: -150, used: null}
          - {name: null, budget: 0, actual: 150, left: -150}
          - {name: null, budget: 10950, actual: 9159.45, left: 1790.55}
    - name: January leaves out the later months of both files
      vars: {until: 2025-01-31}
      expect:
        Variance:
          - {account: "0410", budget: 2400, actual: 2400}
          - {account: "0420", budget: 600, actual: 655.40}
          - {account: "0520", budget: 300, actual: 0}
