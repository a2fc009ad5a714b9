# From the top of the repository: docker build -f deploy/Dockerfile -t schedviz .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md requirements.txt ./
COPY schedviz schedviz
COPY scheduling scheduling
COPY static static
COPY templates templates
RUN python -m venv /opt/schedviz \
    && /opt/schedviz/bin/pip install --no-cache-dir --constraint requirements.txt ".[all]"

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --no-create-home schedviz \
    && install -d -o schedviz -g schedviz -m 700 /data
COPY --from=build /opt/schedviz /opt/schedviz
ENV PATH=/opt/schedviz/bin:$PATH SCHEDVIZ_DATA_DIR=/data
USER 10001:10001
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["schedviz"]
CMD ["serve", "--host", "0.0.0.0"]
