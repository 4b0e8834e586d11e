from django.urls import path

from pages import views

urlpatterns = [
    path("", views.home, name="home"),
    path("evidence", views.evidence, name="evidence"),
    path("implementations/<str:reference>", views.implementation, name="implementation"),
    path("operations/<str:reference>", views.operation, name="operation"),
    path("runs/<str:reference>", views.run, name="run"),
]
