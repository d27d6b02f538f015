from fracreg import testing
from fracreg_hermite import SOFTPLUS, Hermite, Logistic, Maxwell, PlainNewton, Rectangles


def test_basis():
    testing.check_basis(Hermite)


def test_equation():
    testing.check_equation(Logistic, order=0.8)


def test_trainer():
    testing.check_trainer(PlainNewton)


def test_solver():
    testing.check_solver(Rectangles)


def test_function():
    testing.check_function(SOFTPLUS)


def test_operator():
    testing.check_operator(Maxwell, 0.3)
