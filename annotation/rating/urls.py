"""The addresses that raters use."""

from django.urls import path

from annotation.rating import views

urlpatterns = [
    path("join/<str:token>/", views.join, name="join"),
    path("prolific/<str:token>/", views.prolific, name="prolific"),
    path("rate/<str:handle>/", views.rate, name="rate"),
]
